# The image that deploy/cronjob.yaml and deploy/watch.yaml run. It has a shell for the CronJob's scripts.
FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG VERSION=""
RUN CGO_ENABLED=0 GOARCH=$TARGETARCH go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /eksjoin-doctor ./cmd/eksjoin-doctor

FROM alpine:3
COPY --from=build /eksjoin-doctor /usr/local/bin/eksjoin-doctor
USER 65532:65532
ENTRYPOINT ["eksjoin-doctor"]
