/*
 * Finding a header. The kernel's are never read: BTF and the table of constants stand in for them.
 * The C library's are read where they are installed, since a program's own structs may embed a
 * pthread_mutex_t, and are taken as the kernel's where they are not.
 */
#include <sys/stat.h>

#include "ctypes/state.h"
#include "lang/limits.h"

enum {
	MAX_INCLUDES = 20000, /* in all: headers that include each other twice multiply quickly */
};

/* A name that ends in a slash is a folder. */
static const char kernel_headers[] =
	" linux/ net/ uapi/ asm/ asm-generic/ trace/ scsi/ crypto/ rdma/ sound/ xen/ kvm/ "
	"generated/ vmlinux.h ";
static const char compiler_headers[] =
	" stddef.h stdarg.h stdbool.h stdalign.h stdatomic.h stdnoreturn.h float.h iso646.h ";
static const char libc_headers[] =
	" sys/ bits/ netinet/ arpa/ assert.h ctype.h dirent.h errno.h fcntl.h inttypes.h limits.h "
	"math.h netdb.h poll.h pthread.h sched.h signal.h stdint.h stdio.h stdlib.h string.h "
	"strings.h syscall.h time.h unistd.h ";

static const char *const system_folders[] = {
	"/usr/local/include",
	"/usr/include/x86_64-linux-gnu",
	"/usr/include",
};

static bool is_listed(struct ctypes *ct, const char *list, const char *name)
{
	size_t len = strcspn(name, "/");

	return strstr(list, arena_format(&ct->scratch, " %.*s ", (int)len + 1, name));
}

struct file_identity {
	dev_t device;
	ino_t inode;
};

static bool identify(const char *path, struct file_identity *identity)
{
	struct stat file;

	if (stat(path, &file) || !S_ISREG(file.st_mode))
		return false;
	*identity = (struct file_identity){ file.st_dev, file.st_ino };
	return true;
}

void cinclude_once(struct ctypes *ct, const struct source *source)
{
	struct file_identity identity;

	if (identify(source->name, &identity))
		*hash_slot(&ct->read_once, &identity, sizeof(identity)) = ct;
}

/* Returns whether there is such a file. */
static bool try_file(struct ctypes *ct, const char *path, enum corigin origin, struct span blame)
{
	struct file_identity identity;

	if (!identify(path, &identity))
		return false;
	if (hash_get(&ct->read_once, &identity, sizeof(identity)))
		return true;
	if (ct->files.n > LIMIT_IMPORT_DEPTH || ++ct->includes > MAX_INCLUDES) {
		diag_error(ct->diags, blame, "#include passes the limit of %d levels or %d files",
			   LIMIT_IMPORT_DEPTH, MAX_INCLUDES);
		diag_hint(ct->diags, "a header that includes itself needs #pragma once");
		ct->gave_up = true;
		return true;
	}

	const struct source *source = source_read(ct->diags, blame, path);

	if (source)
		cfile_push(ct, source, 0, origin);
	return true;
}

static bool try_folders(struct ctypes *ct, const char *const *folders, size_t count,
			const char *name, enum corigin origin, struct span blame)
{
	for (size_t i = 0; i < count; i++)
		if (try_file(ct, arena_format(&ct->scratch, "%s/%s", folders[i], name), origin,
			     blame))
			return true;
	return false;
}

static const char *beside(struct ctypes *ct, const struct source *source, const char *name)
{
	const char *slash = strrchr(source->name, '/');

	if (!slash || name[0] == '/')
		return text_is(name, "-") ? "./-" : name;
	return arena_format(&ct->scratch, "%.*s/%s", (int)(slash - source->name), source->name,
			    name);
}

void cinclude(struct ctypes *ct, const char *name, bool is_quoted, const struct ctoken *blame)
{
	enum corigin origin = MAX(blame->origin, FROM_HEADER);
	bool is_kernel = is_listed(ct, kernel_headers, name);

	if (ct->gave_up)
		return;
	if ((is_quoted || name[0] == '/') &&
	    try_file(ct, beside(ct, vec_last(&ct->files).source, name), origin, blame->span))
		return;
	if (try_folders(ct, ct->options.include_dirs, ct->options.n_include_dirs, name, origin,
			blame->span) ||
	    is_listed(ct, compiler_headers, name))
		return;
	if ((!is_kernel || origin == FROM_SYSTEM) &&
	    try_folders(ct, system_folders, ARRAY_SIZE(system_folders), name, FROM_SYSTEM,
			blame->span))
		return;
	if (is_kernel || is_listed(ct, libc_headers, name)) {
		ct->has_kernel_header = true;
	} else if (origin != FROM_SYSTEM) {
		diag_error(ct->diags, blame->span, "cannot find the header %s", name);
		diag_hint(ct->diags, "name its folder with -I; the kernel's types need no header");
	}
}
