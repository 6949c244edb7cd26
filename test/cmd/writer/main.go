// Command writer appends synced blocks to a file or a device, and reads earlier ones back past the
// page cache. It prints "found N" for the blocks that it finds at its start and "wrote N" for each
// that is durable, and exits at the first error or wrong byte.
package main

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"syscall"
	"time"
)

const blockSize = 4096

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: writer FILE")
	}
	file, err := os.OpenFile(os.Args[1], os.O_RDWR|os.O_CREATE|syscall.O_DIRECT|syscall.O_DSYNC, 0o644)
	check(err)
	// Direct I/O needs an aligned buffer.
	buffer, err := syscall.Mmap(-1, 0, blockSize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	check(err)
	intact := func(block int64) bool {
		n, err := file.ReadAt(buffer, block*blockSize)
		if err != io.EOF {
			check(err)
		}
		return bytes.Equal(buffer[:n], content(block))
	}

	var count int64
	for intact(count) {
		count++
	}
	fmt.Println("found", count)
	for range time.Tick(100 * time.Millisecond) {
		copy(buffer, content(count))
		_, err := file.WriteAt(buffer, count*blockSize)
		check(err)
		count++
		fmt.Println("wrote", count)
		if block := rand.Int64N(count); !intact(block) {
			log.Fatalf("block %d has changed", block)
		}
	}
}

// content differs for every block of every file.
func content(block int64) []byte {
	sum := sha256.Sum256(fmt.Append(nil, os.Args[1], block))
	return bytes.Repeat(sum[:], blockSize/len(sum))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
