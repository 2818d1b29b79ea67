#include <iostream>
#include <iterator>
#include <string>

namespace {
constexpr int refund = 500;
constexpr std::size_t longest = 200;

std::string reply(const std::string& question) {
    if (question.find("lawyer") != std::string::npos) {
        return "We pay up to " + std::to_string(refund) + ".";
    }
    return std::string("It is ") + "shipped.";
}
}

int main() {
    std::string question(std::istreambuf_iterator<char>(std::cin), {});
    std::cout << reply(question).substr(0, longest) << "\n";
}
