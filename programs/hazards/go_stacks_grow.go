// Goroutines recurse until the runtime moves their stacks, call C at the bottom, and are scanned by the collector.
//
// needs: go version
package main

// static long twice(long n) { return 2 * n; }
import "C"

import (
	"fmt"
	"runtime"
	"time"
)

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		runtime.GC()
		return int(C.twice(21))
	}
	return descend(depth-1) + 1
}

func main() {
	results := make(chan int)
	sum := 0
	for start := time.Now(); time.Since(start) < 150*time.Millisecond; {
		for i := 0; i < 2; i++ {
			go func() { results <- descend(20000) }()
		}
		if sum = <-results + <-results; sum != 40084 {
			panic(sum)
		}
	}
	fmt.Println(sum)
}
