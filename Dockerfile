# The image that deploy/cronjob.yaml and the watcher's Deployment run. Where no registry can be
# reached, .ci/image builds it.
FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=""
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /eksjoin-doctor ./cmd/eksjoin-doctor

# Alpine has CA certificates, and a shell for the CronJob's steps.
FROM alpine:3
COPY --from=build /eksjoin-doctor /usr/local/bin/eksjoin-doctor
ENV PATH=/usr/local/bin:/usr/bin:/bin
USER 65532:65532
ENTRYPOINT ["eksjoin-doctor"]
