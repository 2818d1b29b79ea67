<?php
const REFUND = 500;
const LONGEST = 200;

function reply(string $question): string
{
    if (str_contains($question, "lawyer")) {
        return "We pay up to " . REFUND . ".";
    }
    return "It is " . "shipped.";
}

echo substr(reply(stream_get_contents(STDIN)), 0, LONGEST);
