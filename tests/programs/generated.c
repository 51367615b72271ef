/*
 * For each line of its input it generates a function, adds it to its perf map, and passes its
 * address to report(). Then it does the same for a function in the vDSO.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noinline)) void report(const void *code)
{
	__asm__ volatile("" : : "r"(code));
}

int main(void)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	char path[64], line[64];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, "w");

	for (; fgets(line, sizeof(line), stdin); code += 16) {
		fprintf(map, "%lx 10 %s", (unsigned long)code, line);
		fflush(map);
		report(code + 3);
		report(dlsym(vdso, "__vdso_getcpu"));
	}
	return unlink(path);
}
