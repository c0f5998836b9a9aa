package redistest

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// clock times a relay's delay. Go's timers can be a millisecond late on Linux,
// where the runtime sleeps in whole milliseconds, so a kernel timer covers the last 2 ms.
type clock struct {
	fd   int
	file *os.File
}

func (c *clock) sleepUntil(ctx context.Context, t time.Time) {
	sleep(ctx, time.Until(t)-2*time.Millisecond)
	if left := time.Until(t); left > 0 && ctx.Err() == nil && c.wait(left) != nil {
		sleep(ctx, time.Until(t))
	}
}

func (c *clock) wait(d time.Duration) (err error) {
	if c.file == nil {
		if c.fd, err = unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC); err != nil {
			return err
		}
		c.file = os.NewFile(uintptr(c.fd), "timer")
	}
	if err := unix.TimerfdSettime(c.fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil); err != nil {
		return err
	}
	var expirations [8]byte
	_, err = c.file.Read(expirations[:])
	return err
}

func (c *clock) close() {
	if c.file != nil {
		_ = c.file.Close()
	}
}
