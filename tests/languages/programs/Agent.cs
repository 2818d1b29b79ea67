using System;

class Agent
{
    const int Refund = 500;
    const int Longest = 200;

    static string Reply(string question)
    {
        if (question.Contains("lawyer"))
        {
            return $"We pay up to {Refund}.";
        }
        return "It is " + "shipped.";
    }

    static void Main()
    {
        var answer = Reply(Console.In.ReadToEnd());
        Console.WriteLine(answer.Substring(0, Math.Min(answer.Length, Longest)));
    }
}
