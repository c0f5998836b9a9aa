package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/rediboot/rediboot/redistest"
)

// proxyDelay is what the delay proxy adds to each round trip.
const proxyDelay = time.Millisecond

// runProxy is the proxy process. It prints its address, and ends with its standard input.
func runProxy(target string) {
	relay := must(redistest.StartRelay(target))
	relay.SetDelay(proxyDelay)
	fmt.Println(relay.Addr())
	must(io.Copy(io.Discard, os.Stdin))
}

// startProxy runs the proxy in another process, so that its CPU time and goroutines count for no subject.
func startProxy(target string) (addr string, stop func()) {
	_, stdout, stop := startProcess("-proxy", target)
	must(fmt.Fscanln(stdout, &addr))
	return addr, stop
}

// startProcess runs this program with args. stop closes its standard input and waits for it.
func startProcess(args ...string) (stdin io.Writer, stdout io.Reader, stop func()) {
	cmd := exec.Command(must(os.Executable()), args...)
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	cmd.Stderr = os.Stderr
	check(cmd.Start())
	return input, output, func() {
		check(input.Close())
		check(cmd.Wait())
	}
}
