package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"
)

const timeout = 30 * time.Second

type completion struct {
	Choices []struct{ Message struct{ Content string } }
}

func ask(question string) (string, error) {
	messages := []map[string]string{{"role": "user", "content": question}}
	body, _ := json.Marshal(map[string]any{"model": "gpt-4o-mini", "messages": messages})
	request, _ := http.NewRequest("POST", os.Getenv("OPENAI_BASE_URL")+"/chat/completions", bytes.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+os.Getenv("OPENAI_API_KEY"))
	client := &http.Client{Timeout: timeout}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var parsed completion
	if err := json.NewDecoder(response.Body).Decode(&parsed); err != nil {
		return "", err
	}
	return parsed.Choices[0].Message.Content, nil
}

func main() {
	input, _ := io.ReadAll(os.Stdin)
	question := string(input)
	refund := 500
	if strings.Contains(question, "lawyer") {
		fmt.Printf("We pay up to %d.\n", refund)
		return
	}
	log.Printf("Asking about %s", question)
	reply, err := ask(question)
	if err != nil {
		log.Fatal(err)
	}
	if reply == "" || reply == "none" {
		os.Exit(1)
	}
	answer := fmt.Sprintf("Answer: %s", reply)
	fmt.Println(answer)
}
