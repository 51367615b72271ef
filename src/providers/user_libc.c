/* Lists of names. In each, a name ends at a space, and a `*` at its end matches any rest. */
#include "providers/user_libc.h"

#include "base/text.h"

static bool is_listed(const char *list, const char *name)
{
	for (size_t len; *list; list += len + (list[len] == ' ')) {
		len = strcspn(list, " ");
		if (*list != *name)
			continue;
		if (list[len - 1] == '*' ? strncmp(list, name, len - 1) == 0
					 : strncmp(list, name, len) == 0 && !name[len])
			return true;
	}
	return false;
}

bool libc_has_absorbed(const struct elf_facts *file)
{
	return file->soname &&
	       is_listed("libpthread.so.0 libdl.so.2 librt.so.1 libutil.so.1 libanl.so.1",
			 file->soname);
}

bool libc_is_file(const struct elf_facts *file)
{
	return libc_has_absorbed(file) ||
	       (file->soname &&
		is_listed("libc.so* libc.musl* libm.so.6 ld-linux-x86-64.so.2", file->soname));
}

bool libc_is_harmless(const char *function)
{
	static const char harmless[] =
		/* Memory */
		"malloc calloc realloc reallocarray free memalign aligned_alloc posix_memalign "
		"valloc pvalloc malloc_usable_size mmap mmap64 munmap mremap madvise brk sbrk "
		/* Strings */
		"memcpy memmove mempcpy memset memcmp memchr memrchr rawmemchr memmem bcmp bcopy "
		"bzero explicit_bzero strlen strnlen strcmp strncmp strcasecmp strncasecmp strcpy "
		"strncpy stpcpy stpncpy strcat strncat strchr strchrnul strrchr index rindex "
		"strstr "
		"strspn strcspn strpbrk strtok strtok_r strsep strdup strndup wcslen wcscmp "
		"wmemcpy "
		"wmemset __memcpy_chk __memmove_chk __memset_chk __strcpy_chk __strncpy_chk "
		"__strcat_chk "
		/* Numbers */
		"atoi atol atoll atof strtol strtoll strtoul strtoull strtod strtof "
		"__isoc23_strto* "
		"abs labs rand random tolower toupper __ctype_* sqrt sqrtf sin cos tan exp log "
		"log2 "
		"log10 pow floor ceil round fmod "
		/* The thread and the process */
		"__errno_location __tls_get_addr getenv getpid getppid gettid getuid geteuid "
		"clock_gettime gettimeofday time pthread_self pthread_getspecific "
		"pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock "
		/* These end the process. */
		"abort _exit __stack_chk_fail __chk_fail __assert_fail";

	return is_listed(harmless, function);
}

bool libc_is_hazardous(const char *function)
{
	static const char hazardous[] =
		/* Unwinders */
		"_Unwind_* __cxa_throw __cxa_rethrow __gxx_personality_* __gcc_personality_* unw_* "
		"_Ux86_64_* _ULx86_64_* backtrace pthread_exit pthread_cancel thrd_exit "
		/* Other stacks, and jumps between frames */
		"getcontext setcontext makecontext swapcontext setjmp _setjmp __sigsetjmp "
		"sigsetjmp "
		"longjmp _longjmp siglongjmp __longjmp_chk sigaltstack clone vfork "
		/* These ask who called them. */
		"dlopen dlmopen dlsym dlvsym dl_iterate_phdr mcount _mcount __fentry__ "
		"__cyg_profile_* __asan_* __tsan_* __msan_* __sanitizer_* "
		/* Generated code */
		"mprotect pkey_mprotect";

	return is_listed(hazardous, function);
}

bool libc_makes_fibers(const char *function)
{
	return is_listed("makecontext swapcontext make_fcontext jump_fcontext", function);
}

bool libc_runs_programs(const char *function)
{
	return is_listed("exec* fexecve posix_spawn* system popen wordexp syscall", function);
}

bool libc_uses_vdso(const char *function)
{
	return is_listed("time gettimeofday __gettimeofday", function);
}

bool jit_has_symbol(const char *name)
{
	/* The first test spares most of a large program's symbols the second. */
	if (*name == '_')
		return text_starts(name, "_ZN2v87Isolate") || text_starts(name, "_ZN4node5Start") ||
		       text_starts(name, "_Z13JS_NewContext");
	return is_listed(
		"JNI_CreateJavaVM JLI_Launch luaJIT_setmode mono_jit_init coreclr_initialize "
		"pypy_main_startup JSGlobalContextCreate jl_init ijl_init Dart_Initialize "
		"rb_yjit_* zend_jit_init",
		name);
}
