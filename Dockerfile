FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /pgsource ./cmd/pgsource

FROM gcr.io/distroless/static-debian13:nonroot
COPY --from=build /pgsource /usr/local/bin/pgsource
# Mount the configuration at /etc/pgsource/pgsource.hcl.
WORKDIR /etc/pgsource
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/pgsource"]
CMD ["run"]
