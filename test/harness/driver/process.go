package driver

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/berth-csi/berth/test/harness/sandbox"
)

const shownLogLines = 60

type process struct {
	*os.Process
	// exited is closed once err is set.
	exited chan struct{}
	err    error
}

// Start starts the stopped driver, and waits until it has opened each pool or found that it cannot.
func (d *Driver) Start() {
	d.t.Helper()
	d.StartOnHungPool()
	sandbox.Await(d.t, func() error {
		health, err := d.Node.NodeGetStorageHealth(context.Background(), &csi.NodeGetStorageHealthRequest{})
		for _, problem := range health.GetBackendHealth() {
			if strings.Contains(problem.GetMessage(), "slow to open") {
				return errors.New(problem.GetMessage())
			}
		}
		return err
	})
}

// StartOnHungPool starts the stopped driver, and waits only until it answers.
func (d *Driver) StartOnHungPool() {
	d.t.Helper()
	d.Spawn()
	sandbox.Await(d.t, func() error {
		require.True(d.t, d.Running(), "the driver ended at its start")
		_, err := d.Identity.Probe(context.Background(), &csi.ProbeRequest{})
		return err
	})
}

// Spawn starts the stopped driver and does not wait.
func (d *Driver) Spawn() {
	d.t.Helper()
	require.False(d.t, d.Running(), "the driver is already running")
	log, err := os.OpenFile(d.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(d.t, err)
	defer log.Close()
	cmd := d.Command()
	cmd.Stdout, cmd.Stderr = log, log
	launch := d.Launch
	if launch == nil {
		launch = (*exec.Cmd).Start
	}
	require.NoError(d.t, launch(cmd))
	p := &process{Process: cmd.Process, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	d.process = p
}

// Running reports whether the driver has been started and has not ended.
func (d *Driver) Running() bool {
	if d.process == nil {
		return false
	}
	select {
	case <-d.process.exited:
		return false
	default:
		return true
	}
}

// PID returns the ID of the driver's latest process.
func (d *Driver) PID() int { return d.process.Pid }

// Stop sends SIGTERM, and requires the driver to exit with status 0.
func (d *Driver) Stop() {
	d.t.Helper()
	d.Signal(syscall.SIGTERM)
	require.NoError(d.t, d.Wait(), "the driver's exit after SIGTERM")
}

// Kill sends SIGKILL to the driver alone, not to the programs that it runs, and waits until it is gone.
func (d *Driver) Kill() {
	d.t.Helper()
	d.Signal(syscall.SIGKILL)
	require.EqualError(d.t, d.Wait(), "signal: killed")
}

// Restart is Stop, then Start.
func (d *Driver) Restart() {
	d.t.Helper()
	d.Stop()
	d.Start()
}

// Signal sends a signal to the driver, which must be running.
func (d *Driver) Signal(signal syscall.Signal) {
	d.t.Helper()
	require.NoError(d.t, d.process.Signal(signal))
}

// Wait waits for the driver to end, and returns what exec.Cmd.Wait did.
func (d *Driver) Wait() error {
	d.t.Helper()
	select {
	case <-d.process.exited:
	case <-time.After(sandbox.Patience):
		require.FailNow(d.t, "the driver does not end")
	}
	return d.process.err
}

// Log returns all that the driver has printed, across restarts.
func (d *Driver) Log() string {
	log, _ := os.ReadFile(d.logPath()) // There is none before the first start.
	return string(log)
}

func (d *Driver) logPath() string { return filepath.Join(d.Dir, "log") }

func (d *Driver) close() {
	defer func() {
		if d.t.Failed() {
			lines := strings.Split(d.Log(), "\n")
			d.t.Logf("the end of the driver's log:\n%s", strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n"))
		}
	}()
	assert.NoError(d.t, d.Conn.Close())
	if d.Running() {
		d.Stop()
	}
}
