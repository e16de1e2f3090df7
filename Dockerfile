# The image that the manifests in deploy/ run. Build it with .ci/image, which gathers these files.
FROM scratch
# CA certificates, and BusyBox, because the CronJob's steps are shell scripts.
COPY base/ /
COPY eksjoin-doctor /usr/local/bin/eksjoin-doctor
ENV PATH=/usr/local/bin:/bin
USER 65532:65532
ENTRYPOINT ["eksjoin-doctor"]
