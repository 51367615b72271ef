/* For each line of its input, reaches leaf() by as many different stacks as the argument says. */
#include <stdio.h>
#include <stdlib.h>

#include "traced.h"

enum {
	LEVELS = 16
};

TRACED void leaf(void)
{
	KEEP();
}

void turn_right(long path, int levels);

/* The bits of @path choose the turns. */
#define TURN(name)                                        \
	TRACED void name(long path, int levels)           \
	{                                                 \
		if (!levels)                              \
			leaf();                           \
		else if (path & 1)                        \
			turn_right(path / 2, levels - 1); \
		else                                      \
			turn_left(path / 2, levels - 1);  \
		KEEP();                                   \
	}

TURN(turn_left)
TURN(turn_right)

int main(int argc, char **argv)
{
	for (int c; argc > 1 && (c = getchar()) != EOF;) {
		for (long path = 0; c == '\n' && path < atol(argv[1]); path++)
			turn_left(path, LEVELS);
		puts("done");
		fflush(stdout);
	}
	return 0;
}
