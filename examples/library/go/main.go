package main

import (
	"fmt"
	"log"
	"os"
	"time"

	"idgen"
)

func main() {
	generator, err := idgen.Open(os.Getenv("REGISTRIES"))
	if err != nil {
		log.Fatal(err)
	}
	defer generator.Close()

	id, err := generator.Next()
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(id, idgen.ToText(id), idgen.Timestamp(id).Format(time.RFC3339Nano))
}
