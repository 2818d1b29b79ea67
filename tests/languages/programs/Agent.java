import java.io.IOException;

public class Agent {
    static final int REFUND = 500;
    static final int LONGEST = 200;

    static String reply(String question) {
        if (question.contains("lawyer")) {
            return "We pay up to " + REFUND + ".";
        }
        return "It is " + "shipped.";
    }

    public static void main(String[] arguments) throws IOException {
        String answer = reply(new String(System.in.readAllBytes()));
        int end = Math.min(answer.length(), LONGEST);
        System.out.println(answer.substring(0, end));
    }
}
