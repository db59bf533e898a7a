# From the top of the checkout: docker build -f examples/deploy/Dockerfile -t dblock-jobs .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /dblock ./cmd/dblock

# Jobs need a shell. Add your own programs to this stage.
FROM debian:12-slim
RUN useradd --uid 10001 --create-home dblock
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /dblock /usr/local/bin/dblock
COPY examples/deploy/crontab /etc/dblock/crontab
USER 10001
EXPOSE 9480
# dblock is fit to be PID 1. Give it 45 seconds to stop (docker run --stop-timeout 45),
# and DBLOCK_DSN or, for a password that is rotated, --dsn-file in a mounted folder.
ENTRYPOINT ["dblock"]
CMD ["cron", "--listen", ":9480", "/etc/dblock/crontab"]
