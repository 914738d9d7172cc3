// Bench times Next and uuid.New in turn; see bindings.pl.
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"time"

	"github.com/google/uuid"
	"idgen"
)

const calls = 5000

// nanoseconds returns the mean time of a call.
func nanoseconds(call func()) float64 {
	start := time.Now()
	for range calls {
		call()
	}
	return float64(time.Since(start)) / calls
}

func main() {
	generator, err := idgen.Open(os.Getenv("WIDE_REGISTRY"), idgen.WithSequenceBits(16))
	if err != nil {
		log.Fatal(err)
	}
	defer generator.Close()

	next := func() {
		if _, err := generator.Next(); err != nil {
			log.Fatal(err)
		}
	}
	next()
	fmt.Println(runtime.Version())
	for range 1001 {
		fmt.Println(nanoseconds(next), nanoseconds(func() { uuid.New() }))
	}
}
