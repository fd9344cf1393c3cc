// Shows gpumem the memory that a checked program prints, since libc and libstdc++ are not instrumented.
// The linker sends the calls here with --wrap.
#include <printf.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

extern "C" {
void gpumem_read(const void *start, size_t bytes);

static void read_text(const char *text) {
    if (!text) return;
    // The first byte comes alone, since strlen may crash.
    gpumem_read(text, 1);
    gpumem_read(text, strlen(text));
}

// With one, as in %.3s, a text needs no end.
static bool has_precision(const char *format) {
    for (const char *dot = strchr(format, '.'); dot; dot = strchr(dot + 1, '.'))
        if (dot[1 + strspn(dot + 1, "0123456789*$")] == 's') return true;
    return false;
}

int __wrap_printf(const char *format, ...) {
    const size_t MOST = 16;
    int types[MOST];
    size_t len = parse_printf_format(format, MOST, types);
    va_list arguments;
    va_start(arguments, format);
    for (size_t i = 0; i < len && i < MOST; i++) {
        if (types[i] == PA_DOUBLE) va_arg(arguments, double);
        else if (types[i] == (PA_DOUBLE | PA_FLAG_LONG_DOUBLE)) va_arg(arguments, long double);
        else if (types[i] != PA_STRING) va_arg(arguments, long);
        else if (const char *text = va_arg(arguments, const char *); !has_precision(format)) read_text(text);
    }
    va_end(arguments);
    va_start(arguments, format);
    int printed = vprintf(format, arguments);
    va_end(arguments);
    return printed;
}

int __real_puts(const char *);
int __wrap_puts(const char *text) {
    read_text(text);
    return __real_puts(text);
}

size_t __real_fwrite(const void *, size_t, size_t, FILE *);
size_t __wrap_fwrite(const void *start, size_t size, size_t len, FILE *file) {
    gpumem_read(start, size * len);
    return __real_fwrite(start, size, len, file);
}

// std::ostream << const char *
void *__real__ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(void *, const char *);
void *__wrap__ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(void *stream, const char *text) {
    read_text(text);
    return __real__ZStlsISt11char_traitsIcEERSt13basic_ostreamIcT_ES5_PKc(stream, text);
}
}
