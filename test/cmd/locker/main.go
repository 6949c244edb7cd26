// Command locker stands in for a database: it holds an exclusive fcntl lock on a file until it is
// stopped, and fails if another process has the lock.
package main

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: locker FILE")
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)

	fd, err := syscall.Open(os.Args[1], syscall.O_RDWR|syscall.O_CREAT, 0o644)
	if err != nil {
		log.Fatalf("open %s: %v", os.Args[1], err)
	}
	if err := syscall.FcntlFlock(uintptr(fd), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		log.Fatalf("lock %s: %v", os.Args[1], err)
	}
	fmt.Println("locked", os.Args[1])
	<-stop
}
