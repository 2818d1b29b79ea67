const val REFUND = 500
const val LONGEST = 200

fun reply(question: String): String {
    if ("lawyer" in question) {
        return "We pay up to $REFUND."
    }
    return "It is " + "shipped."
}

fun main() {
    val answer = reply(System.`in`.bufferedReader().readText())
    println(answer.take(LONGEST))
}
