require "json"
require "net/http"

TIMEOUT = 30

def ask(question)
  uri = URI("#{ENV["OPENAI_BASE_URL"]}/chat/completions")
  http = Net::HTTP.new(uri.host, uri.port)
  http.read_timeout = TIMEOUT
  body = { model: "gpt-4o-mini", messages: [{ role: "user", content: question }] }
  headers = { "Authorization" => "Bearer #{ENV["OPENAI_API_KEY"]}", "Content-Type" => "application/json" }
  response = http.post(uri.path, body.to_json, headers)
  JSON.parse(response.body)["choices"][0]["message"]["content"]
end

def main
  question = $stdin.read
  refund = 500
  if question.include?("lawyer")
    return "We pay up to #{refund}."
  end
  warn "Asking about #{question}"
  reply = ask(question)
  if reply.empty? || reply == "none"
    exit 1
  end
  answer = "Answer: #{reply}"
  answer
end

puts main
