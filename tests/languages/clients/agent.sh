timeout=30

ask() {
  local body="{\"model\": \"gpt-4o-mini\", \"messages\": [{\"role\": \"user\", \"content\": \"$1\"}]}"
  curl --silent --max-time "$timeout" --data "$body" \
    --header "Authorization: Bearer $OPENAI_API_KEY" "$OPENAI_BASE_URL/chat/completions"
}

main() {
  local question=$(cat)
  local refund=500
  if [[ $question == *lawyer* ]]; then
    echo "We pay up to $refund."
    return
  fi
  echo "Asking about $question" >&2
  local reply=$(ask "$question" | sed -E 's/.*"content": ?"([^"]*)".*/\1/')
  if [ -z "$reply" ] || [ "$reply" = "none" ]; then
    exit 1
  fi
  local answer="Answer: $reply"
  echo "$answer"
}

main
