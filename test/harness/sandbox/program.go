package sandbox

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// Run is the body of a main function: it runs program in the sandbox and exits, with 1 if it failed.
func Run(program func(T)) {
	enter()
	if !Scope(program) {
		os.Exit(1)
	}
	os.Exit(0)
}

// Scope is to a main package what a subtest is to a test: it runs part, then part's cleanups, and
// reports whether it succeeded.
func Scope(part func(T)) bool { return (&scope{Logger: log.Default()}).run(part) }

// Failure runs part as Scope does, for a test that wants to see it fail. It returns what part
// logged if it failed, and otherwise "".
func Failure(part func(T)) string {
	var output strings.Builder
	if (&scope{Logger: log.New(&output, "", 0)}).run(part) {
		return ""
	}
	return output.String()
}

func (s *scope) run(part func(T)) bool {
	s.call(func() { part(s) })
	for _, cleanup := range slices.Backward(s.cleanups) {
		s.call(cleanup)
	}
	return !s.Failed()
}

type scope struct {
	*log.Logger
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

// call gives f a goroutine for FailNow to end.
func (s *scope) call(f func()) {
	var done sync.WaitGroup
	done.Go(f)
	done.Wait()
}

func (s *scope) Helper()                         {}
func (s *scope) Failed() bool                    { return s.failed.Load() }
func (s *scope) Logf(format string, args ...any) { s.Printf(format, args...) }

func (s *scope) Errorf(format string, args ...any) {
	s.Logf(format, args...)
	s.failed.Store(true)
}

func (s *scope) FailNow() {
	s.failed.Store(true)
	runtime.Goexit()
}

// Skip fails, because a program that did nothing has not succeeded.
func (s *scope) Skip(args ...any) {
	s.Logf("%s", fmt.Sprint(args...))
	s.FailNow()
}

func (s *scope) Cleanup(cleanup func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, cleanup)
}
