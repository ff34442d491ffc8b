/* dist/agent. It unpacks the program into a private cache once, then becomes it with exec.
 *
 * So there is one process: every signal reaches the agent, and a kill leaves nothing running. Each start checks every
 * file's size and unpacks what is missing, which mends a start that was killed and a cache that was half cleaned.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

struct entry {
    enum { FOLDER, PLAIN, LINK } kind;
    const char *name, *target;
    long size, offset, packed_size;
};

#include "payload.h" /* BUILD and entries, written by build.py */

__asm__(".pushsection .rodata\npayload: .incbin \"payload.bin\"\n.popsection");
extern const unsigned char payload[] __attribute__((visibility("hidden")));

#define EXIT_CONFIG 2
#define IN_USE "in-use"
#define PARTIAL "partial"

static char cache[PATH_MAX];

static void check(bool worked, const char *name) {
    if (worked) return;
    fprintf(stderr, "agent: cannot set up %s in %s: %s. Free some space there, or set AGENT_CACHE_DIR.\n", name, cache,
            strerror(errno));
    exit(EXIT_CONFIG);
}

static char *join(const char *folder, const char *name) {
    char *path;
    check(asprintf(&path, "%s/%s", folder, name) >= 0, name);
    return path;
}

/* Whether no other user could swap this folder, or one above it, for their own. */
static bool is_out_of_reach(char *path) {
    struct stat facts;
    for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
        *end = '\0';
        if (stat(*path ? path : "/", &facts) || (facts.st_uid != 0 && facts.st_uid != geteuid())) return false;
        if ((facts.st_mode & (S_IWGRP | S_IWOTH)) && !(facts.st_mode & S_ISVTX)) return false;
    }
    return true;
}

/* Makes `cache` a folder of this user's alone inside `parent`, if programs can be kept and run there. */
static bool try_cache(const char *parent, const char *name, bool is_chosen) {
    char real[PATH_MAX];
    struct stat facts;
    struct statvfs disk;
    if (!parent || !realpath(parent, real) || statvfs(real, &disk) || (disk.f_flag & (ST_NOEXEC | ST_RDONLY)))
        return false;
    if (snprintf(cache, sizeof cache, "%s/%s", real, name) >= (int)sizeof cache) return false;
    if (!is_chosen && !is_out_of_reach(real)) return false;
    mkdir(cache, 0700);
    return !lstat(cache, &facts) && S_ISDIR(facts.st_mode) && facts.st_uid == geteuid() &&
           !(facts.st_mode & (S_IWGRP | S_IWOTH));
}

static void choose_cache(void) {
    const char *chosen = getenv("AGENT_CACHE_DIR"), *home = getenv("HOME");
    char name[32];
    struct stat facts;
    snprintf(name, sizeof name, "agent-%lu", (unsigned long)geteuid());
    if (chosen && *chosen) {
        mkdir(chosen, 0700);
        if (try_cache(chosen, name, true)) return;
    } else {
        if (try_cache(getenv("XDG_CACHE_HOME"), name, false)) return;
        if (home && !stat(home, &facts) && facts.st_uid == geteuid()) {
            mkdir(join(home, ".cache"), 0700);
            if (try_cache(join(home, ".cache"), name, false)) return;
        }
        if (try_cache(getenv("TMPDIR"), name, false) || try_cache("/tmp", name, false)) return;
        if (try_cache("/var/tmp", name, false)) return;
        chosen = "~/.cache, /tmp or /var/tmp";
    }
    fprintf(stderr, "agent: cannot unpack into %s. Set AGENT_CACHE_DIR to a folder that this user can write to and run "
                    "programs from, and whose %s no one else owns or can write to.\n", chosen, name);
    exit(EXIT_CONFIG);
}

/* A lock lasts until its descriptor closes. Gives -1 if it is not to be had. */
static int lock(const char *path, int how) {
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || !flock(file, how)) return file;
    close(file);
    return -1;
}

static int remove_one(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts, (void)kind, (void)place;
    remove(path);
    return 0;
}

static void remove_unused_builds(void) {
    DIR *builds = opendir(cache);
    check(builds, ".");
    for (struct dirent *build; (build = readdir(builds));) {
        if (strncmp(build->d_name, "build-", 6) || !strcmp(build->d_name, BUILD)) continue;
        char *path = join(cache, build->d_name);
        int unused = lock(join(path, IN_USE), LOCK_EX | LOCK_NB);
        if (unused < 0) continue;
        close(unused); /* no launcher can take it now: they queue for the cache's lock */
        nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS);
    }
    closedir(builds);
}

static void unpack_file(int folder, const struct entry *entry) {
    static unsigned char block[1 << 18];
    z_stream stream = {.next_in = payload + entry->offset, .avail_in = entry->packed_size};
    FILE *file = fdopen(openat(folder, PARTIAL, O_WRONLY | O_CREAT | O_TRUNC, 0700), "w");
    check(file, entry->name);
    int state = inflateInit(&stream);
    while (state == Z_OK) {
        stream.next_out = block, stream.avail_out = sizeof block;
        state = inflate(&stream, Z_NO_FLUSH);
        size_t length = sizeof block - stream.avail_out;
        check(fwrite(block, 1, length, file) == length, entry->name);
    }
    inflateEnd(&stream);
    if (state != Z_STREAM_END) {
        fprintf(stderr, "agent: this executable is damaged, at %s. Copy it again.\n", entry->name);
        exit(EXIT_CONFIG);
    }
    check(!fclose(file) && !renameat(folder, PARTIAL, folder, entry->name), entry->name);
}

static void unpack_missing(int folder) {
    for (const struct entry *entry = entries; entry < entries + sizeof entries / sizeof *entries; entry++) {
        struct stat facts;
        bool is_there = !fstatat(folder, entry->name, &facts, AT_SYMLINK_NOFOLLOW);
        if (is_there && (entry->kind != PLAIN || facts.st_size == entry->size)) continue;
        if (entry->kind == FOLDER) check(!mkdirat(folder, entry->name, 0700), entry->name);
        if (entry->kind == LINK) check(!symlinkat(entry->target, folder, entry->name), entry->name);
        if (entry->kind == PLAIN) unpack_file(folder, entry);
    }
}

int main(int count, char **arguments) {
    (void)count;
    mode_t callers_mask = umask(077);
    choose_cache();
    int turn = lock(join(cache, "lock"), LOCK_EX);
    check(turn >= 0, "lock");
    remove_unused_builds();

    char *build = join(cache, BUILD);
    mkdir(build, 0700);
    /* The agent inherits both locks. The first keeps newer builds off this folder, the second systemd-tmpfiles. */
    check(lock(join(build, IN_USE), LOCK_SH) >= 0, IN_USE);
    int folder = open(build, O_RDONLY | O_DIRECTORY);
    check(folder >= 0, BUILD);
    flock(folder, LOCK_SH | LOCK_NB);
    unpack_missing(folder);
    close(turn);

    umask(callers_mask);
    execv(join(build, "agent"), arguments);
    check(false, "the program");
}
