// Eight goroutines recurse 500 deep, so that their stacks grow and move, and yield on the way.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

const workers = 8

var arrived, done sync.WaitGroup

//go:noinline
func descend(levels int) int {
	if levels == 1 {
		arrived.Done()
		arrived.Wait()
		return 1
	}
	if levels%100 == 0 {
		runtime.Gosched()
	}
	return descend(levels-1) + levels
}

//go:noinline
func work(result *int) {
	*result = descend(500)
	done.Done()
}

func main() {
	var results [workers]int

	arrived.Add(workers)
	done.Add(workers)
	for i := range results {
		go work(&results[i])
	}
	done.Wait()
	runtime.GC()
	fmt.Println(results)
}
