use std::io;

const REFUND: u32 = 500;
const LONGEST: usize = 200;

fn reply(question: &str) -> String {
    if question.contains("lawyer") {
        return format!("We pay up to {}.", REFUND);
    }
    String::from("It is ") + "shipped."
}

fn main() {
    let question = io::read_to_string(io::stdin()).unwrap();
    let mut answer = reply(&question);
    answer.truncate(LONGEST);
    println!("{}", answer);
}
