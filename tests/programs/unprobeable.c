/* Five markers. The third is on an instruction that the kernel's uprobes refuse. */
#include <sys/sdt.h>

#undef _SDT_NOP

int main(int argc, char **argv)
{
	(void)argv;
#define _SDT_NOP nop
	STAP_PROBE(test, a);
	STAP_PROBE(test, b);
#undef _SDT_NOP
#define _SDT_NOP hlt
	if (argc > 1)
		STAP_PROBE(test, c);
#undef _SDT_NOP
#define _SDT_NOP nop
	STAP_PROBE(test, d);
	STAP_PROBE(test, e);
	return 0;
}
