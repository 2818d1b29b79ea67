#include <stdio.h>
#include <string.h>

#define REFUND 500
static const int longest = 200;

int main(void) {
    char question[4096] = {0};
    fread(question, 1, sizeof question - 1, stdin);
    if (strstr(question, "lawyer")) {
        printf("We pay up to %d.\n", REFUND);
        return 0;
    }
    printf("%.*s\n", longest, "It is " "shipped.");
    return 0;
}
