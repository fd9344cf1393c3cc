// Shows gpumem the memory that a checked program's input and output use, since libc and libstdc++ are not instrumented.
// The linker sends each call of NAME to __wrap_NAME. The real functions are weak, as not every system has them all.
#include <printf.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

// A wrapper may stand in for a member function, whose address must be even: a pointer to an odd one counts as virtual.
#define REAL(Result, name, ...)                                    \
    __attribute__((aligned(2))) Result __wrap_##name(__VA_ARGS__); \
    __attribute__((weak)) Result __real_##name(__VA_ARGS__)

extern "C" {
void gpumem_read(const void *start, size_t bytes);
void gpumem_output(const void *start, size_t bytes, size_t element_bytes);
void gpumem_input(void *start, size_t bytes);
void gpumem_scanned(void *start);
void gpumem_waiting(bool is_waiting);
void gpumem_acquire(const void *object);
void gpumem_release_to(const void *object);

// Output

static void print_text(const char *text) {
    if (!text) return;
    // The first byte comes alone, since strlen may crash.
    gpumem_read(text, 1);
    gpumem_output(text, strlen(text), 1);
}

// With one, as in %.3s, a text needs no end.
static bool has_precision(const char *format) {
    for (const char *dot = strchr(format, '.'); dot; dot = strchr(dot + 1, '.'))
        if (dot[1 + strspn(dot + 1, "0123456789*$")] == 's') return true;
    return false;
}

static int print(FILE *file, const char *format, va_list given) {
    size_t len = parse_printf_format(format, 0, nullptr);
    int types[len + 1];
    parse_printf_format(format, len, types);
    va_list arguments;
    va_copy(arguments, given);
    for (size_t i = 0; i < len; i++) {
        if (types[i] == PA_DOUBLE) va_arg(arguments, double);
        else if (types[i] == (PA_DOUBLE | PA_FLAG_LONG_DOUBLE)) va_arg(arguments, long double);
        else if (types[i] != PA_STRING) va_arg(arguments, long);
        else if (const char *text = va_arg(arguments, const char *); !has_precision(format)) print_text(text);
    }
    va_end(arguments);
    return vfprintf(file, format, given);
}

// A function whose further arguments follow `format`, and which `body` takes as `arguments`.
#define VARIADIC(name, parameters, body) \
    int __wrap_##name parameters {       \
        va_list arguments;               \
        va_start(arguments, format);     \
        int result = body;               \
        va_end(arguments);               \
        return result;                   \
    }

VARIADIC(printf, (const char *format, ...), print(stdout, format, arguments))
VARIADIC(fprintf, (FILE *file, const char *format, ...), print(file, format, arguments))

// Runs `before`, then the real function, and then `after`, which can use its `result`.
#define AROUND(name, before, after)                                  \
    REAL(long, name, char *, char *, char *, char *);                \
    long __wrap_##name(char *a, char *b, char *c, char *d) {         \
        before;                                                      \
        long result = __real_##name(a, b, c, d);                     \
        after;                                                       \
        return result;                                               \
    }
#define CHECKED(name, check) AROUND(name, check, )

// One thread may wake another through a pipe. All descriptors count as one.
static char descriptors;

CHECKED(puts, print_text(a))
CHECKED(fputs, print_text(a))
CHECKED(fwrite, gpumem_output(a, size_t(b) * size_t(c), size_t(b)))
CHECKED(write, gpumem_output(b, size_t(c), 0); gpumem_release_to(&descriptors))
CHECKED(pwrite, gpumem_output(b, size_t(c), 0))
// A comparison uses its bytes as much as output does.
CHECKED(memcmp, gpumem_output(a, size_t(c), 0); gpumem_output(b, size_t(c), 0))
// std::ostream's write, and its << of a const char *
CHECKED(_ZNSo5writeEPKcl, gpumem_output(b, size_t(c), 0))
CHECKED(_ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc, print_text(b))

// Input

// `note` runs once the real function has given its `result`.
#define NOTED(name, note) AROUND(name, , note)
// For one that may block until another thread acts.
#define BLOCKS(name, before, after) AROUND(name, before; gpumem_waiting(true), gpumem_waiting(false); after)

__attribute__((weak)) long _ZNKSi6gcountEv(void *stream);

NOTED(fread, gpumem_input(a, size_t(b) * result))
NOTED(fread_unlocked, gpumem_input(a, size_t(b) * result))
NOTED(fgets, if (result) gpumem_input(a, strlen(a) + 1))
BLOCKS(read, , if (result > 0) gpumem_input(b, result); gpumem_acquire(&descriptors))
NOTED(pread, if (result > 0) gpumem_input(b, result))
// std::istream's read and readsome, and std::streambuf's sgetn
NOTED(_ZNSi4readEPcl, gpumem_input(b, _ZNKSi6gcountEv(a)))
NOTED(_ZNSi8readsomeEPcl, gpumem_input(b, result))
NOTED(_ZNSt15basic_streambufIcSt11char_traitsIcEE5sgetnEPcl, gpumem_input(b, result))

// std::istream's >>, by the letter that names the type
#define EXTRACTED(letter, Type) NOTED(_ZNSirsER##letter, gpumem_input(b, sizeof(Type)))
EXTRACTED(s, short)
EXTRACTED(t, short)
EXTRACTED(i, int)
EXTRACTED(j, int)
EXTRACTED(l, long)
EXTRACTED(m, long)
EXTRACTED(x, long)
EXTRACTED(y, long)
EXTRACTED(f, float)
EXTRACTED(d, double)

static int scan(int (*real)(const void *, const char *, va_list), const void *from, const char *format, va_list given) {
    va_list arguments;
    va_copy(arguments, given);
    int assigned = real(from, format, given);
    for (int i = 0; i < assigned; i++) gpumem_scanned(va_arg(arguments, void *));
    va_end(arguments);
    return assigned;
}

#define SCANNERS(standard)                                                                                           \
    __attribute__((weak)) int scan_file_##standard(const void *, const char *, va_list) asm("__" #standard "_vfscanf"); \
    __attribute__((weak)) int scan_text_##standard(const void *, const char *, va_list) asm("__" #standard "_vsscanf"); \
    VARIADIC(__##standard##_scanf, (const char *format, ...), scan(scan_file_##standard, stdin, format, arguments))  \
    VARIADIC(__##standard##_fscanf, (FILE *file, const char *format, ...),                                           \
             scan(scan_file_##standard, file, format, arguments))                                                    \
    VARIADIC(__##standard##_sscanf, (const char *text, const char *format, ...),                                     \
             scan(scan_text_##standard, text, format, arguments))

SCANNERS(isoc99)
SCANNERS(isoc23)
}
