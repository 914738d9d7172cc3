// Driver runs the scenario that its argument names; see Scenarios.pm.
package main

import (
	"bufio"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"idgen"
)

var (
	registries  = os.Getenv("REGISTRIES")
	unreachable = os.Getenv("UNREACHABLE")
	kinds       = map[string]error{
		"argument":     idgen.ErrArgument,
		"no_lease":     idgen.ErrNoLease,
		"clock_behind": idgen.ErrClockBehind,
		"time_range":   idgen.ErrTimeRange,
		"closed":       idgen.ErrClosed,
	}

	_ io.Closer = (*idgen.Generator)(nil)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func show[T any](value T, err error) {
	for name, kind := range kinds {
		if errors.Is(err, kind) {
			fmt.Printf("%s: %s\n", name, strings.TrimPrefix(err.Error(), "idgen: "))
			return
		}
	}
	fmt.Println(must(value, err))
}

// together runs the function in so many goroutines, and waits for them.
func together(count int, function func(index int)) {
	var group sync.WaitGroup
	for index := range count {
		group.Add(1)
		go func() {
			defer group.Done()
			function(index)
		}()
	}
	group.Wait()
}

func forms() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fields := strings.Split(lines.Text(), "\t")
		value, key := fields[1], must(hex.DecodeString(fields[2]))
		switch fields[0] {
		case "to_text":
			fmt.Println(idgen.ToText(must(strconv.ParseInt(value, 10, 64))))
		case "from_text":
			show(idgen.FromText(value))
		case "hide":
			show(idgen.Hide(must(strconv.ParseInt(value, 10, 64)), key))
		case "reveal":
			show(idgen.Reveal(value, key))
		}
	}
}

func threads() {
	generator := must(idgen.Open(registries))
	defer generator.Close()

	together(4, func(int) {
		var ids []int64
		for range 5000 {
			ids = append(ids, must(generator.Next()))
		}
		ids = append(ids, must(generator.NextBatch(5000))...)
		fmt.Println(strings.Trim(fmt.Sprint(ids), "[]"))
	})
}

func badInput() {
	show(idgen.Open(" "))
	show(idgen.Open(registries + "\x00"))
	show(idgen.Open(registries, idgen.WithSequenceBits(7)))
	show(idgen.Open(registries, idgen.WithMaxClockWait(-1*time.Millisecond)))
	show(idgen.Open(registries, idgen.WithMaxClockLead(-2*time.Millisecond)))
	show(idgen.Open(registries, idgen.WithLeaseWait(-3*time.Millisecond)))
	show(must(idgen.Open(unreachable, idgen.WithLeaseWait(0))).Next())
	show(must(idgen.Open(registries, idgen.WithSequenceBits(10))).Next())

	generator := must(idgen.Open(registries))
	for _, count := range []int{-1, idgen.MaxBatch + 1, 0, idgen.MaxBatch} {
		ids, err := generator.NextBatch(count)
		show(len(ids), err)
	}
	generator.Close()
	show(generator.Next())
	generator.Close()
	show(generator.NextBatch(1))
}

func closeInUse() {
	generators := []*idgen.Generator{
		must(idgen.Open(registries)),
		must(idgen.Open(unreachable, idgen.WithLeaseWait(time.Hour))),
	}
	together(9, func(index int) {
		if index == 8 {
			must(generators[0].NextBatch(200_000))
			together(4, func(index int) { generators[index%2].Close() })
			return
		}
		var err error
		for err == nil {
			_, err = generators[index%2].Next()
		}
		show(0, err)
	})
}

func forget() {
	show(must(idgen.Open(registries)).Next())
	for range time.Tick(50 * time.Millisecond) {
		runtime.GC()
	}
}

// copyByValue uses a copy of a generator after the original has been collected.
func copyByValue() {
	duplicate := *must(idgen.Open(registries))
	defer duplicate.Close()

	for range 20 {
		runtime.GC()
		must(duplicate.NextBatch(20_000))
	}
	fmt.Println("alive")
}

func watch() {
	generator := must(idgen.Open(registries))
	for range time.Tick(10 * time.Millisecond) {
		show(generator.Next())
	}
}

// messages has goroutines fail at once, each with a message of its own.
func messages() {
	var wrong atomic.Int64
	together(16, func(size int) {
		for range 5000 {
			if _, err := idgen.Hide(1, make([]byte, size)); !strings.HasSuffix(err.Error(), fmt.Sprint(" not ", size)) {
				wrong.Add(1)
			}
		}
	})
	fmt.Println(wrong.Load(), "wrong")
}

func overflow() {
	show(idgen.Open(unreachable, idgen.WithLeaseWait(1<<32*time.Millisecond)))
}

func main() {
	map[string]func(){
		"forms":    forms,
		"threads":  threads,
		"errors":   badInput,
		"close":    closeInUse,
		"forget":   forget,
		"copy":     copyByValue,
		"watch":    watch,
		"messages": messages,
		"overflow": overflow,
	}[os.Args[1]]()
}
