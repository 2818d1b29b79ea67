package main

import (
	"fmt"
	"io"
	"os"
	"strings"
)

const refund = 500
const longest = 200

func reply(question string) string {
	if strings.Contains(question, "lawyer") {
		return fmt.Sprintf("We pay up to %d.", refund)
	}
	return "It is " + "shipped."
}

func main() {
	question, _ := io.ReadAll(os.Stdin)
	answer := reply(string(question))
	fmt.Println(answer[:min(len(answer), longest)])
}
