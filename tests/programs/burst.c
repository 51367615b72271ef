/*
 * `burst COUNT [RATE]` waits for a line, then makes COUNT system calls that fail at once and that
 * nothing else makes, at RATE a second or flat out. It prints the rate that it reached.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/xattr.h>
#include <time.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	char names[][24] = { "user.checksum", "user.mime_type", "user.origin.url", "user.tag" };
	long count = argc > 1 ? atol(argv[1]) : 0;
	double rate = argc > 2 ? atof(argv[2]) : 0;

	if (getchar() == EOF)
		return 1;

	double start = now();

	for (long i = 0; i < count; i++) {
		while (rate && i % 64 == 0 && now() - start < (double)i / rate)
			;
		fremovexattr(1000 + (int)(i % 4096), names[i % 4]);
	}
	printf("%.0f\n", (double)count / (now() - start));
	return 0;
}
