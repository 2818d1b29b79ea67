def score(case):
    number = case.input.user_message.split()[-1]
    return f"order {number} is shipped, and arrives this week." in case.replayed_output.text
