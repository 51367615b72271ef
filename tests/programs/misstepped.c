/* Instructions that the kernel agrees to probe, and then runs wrongly. */
#include <stdio.h>

#define FUNCTION(name, code)                                                             \
	__asm__(".text\n.globl " #name "\n.type " #name ", @function\n" #name ":\n" code \
		"\nret\n.size " #name ", . - " #name)

FUNCTION(odd_syscall, "mov $39, %eax; syscall");
FUNCTION(odd_flags, "pushfq; popfq; nop");
FUNCTION(odd_copy, "rep movsb");

void odd_syscall(void), odd_flags(void);
void odd_copy(char *to, const char *from, long unused, long count);

int main(void)
{
	char text[8];

	odd_syscall();
	odd_flags();
	odd_copy(text, "intact", 0, 7);
	puts(text);
	return 0;
}
