# SERVER picks the server that the tests, benchmarks and chaos runs start:
# redis-6.2, redis-7, redis-8 or valkey. By default it is the one on PATH.
SERVER ?=
SERVERS := redis-6.2 redis-7 redis-8 valkey
ARGS ?=

WITH_SERVER = scripts/with-server.sh "$(SERVER)"

.PHONY: test test-servers vet lint fmt cross bench chaos chaos-mutations

# Most tests wait on servers, not on the CPU, so more run at once than there are cores.
test:
	$(WITH_SERVER) go test -race -parallel 8 $(ARGS) ./...
	cd examples/workerid && ../../$(WITH_SERVER) go test -race $(ARGS) ./...

test-servers:
	@for server in $(SERVERS); do $(MAKE) test SERVER=$$server ARGS="$(ARGS)" || exit; done

# bench and examples/workerid are modules of their own. go vet compiles their tests too.
vet:
	go vet ./...
	cd bench && go vet ./...
	cd examples/workerid && go vet ./...

lint:
	scripts/golangci-lint.sh run ./...
	cd bench && ../scripts/golangci-lint.sh run ./...
	cd examples/workerid && ../../scripts/golangci-lint.sh run ./...

fmt:
	scripts/golangci-lint.sh fmt ./...
	cd bench && ../scripts/golangci-lint.sh fmt ./...
	cd examples/workerid && ../../scripts/golangci-lint.sh fmt ./...

cross:
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows GOARCH=amd64 go build ./...

bench:
	cd bench && ../$(WITH_SERVER) go run . $(ARGS)

chaos:
	$(WITH_SERVER) go run ./test/chaos/cmd/chaos $(ARGS)

chaos-mutations:
	$(WITH_SERVER) go run ./test/chaos/cmd/mutate $(ARGS)
