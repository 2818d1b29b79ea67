REFUND = 500
LONGEST = 200

def reply(question)
  if question.include?("lawyer")
    return "We pay up to #{REFUND}."
  end
  "It is " + "shipped."
end

puts reply($stdin.read)[0, LONGEST]
