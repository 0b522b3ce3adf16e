/* Formats each line of a file, which is a format, a tab and one argument, with stb_sprintf. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STB_SPRINTF_IMPLEMENTATION
#include "src/stb_sprintf.h"

int main(int argc, char **argv) {
    FILE *file = argc == 2 ? fopen(argv[1], "r") : NULL;
    char line[256], format[256], argument[256], text[512];
    while (file && fgets(line, sizeof line, file)) {
        if (sscanf(line, "%255[^\t]\t%255[^\n]", format, argument) != 2 || format[0] != '%')
            return 2;
        size_t flags = strspn(format + 1, "-+ #0123456789.'");
        char kind = format[1 + flags];
        if (!kind || format[2 + flags] || flags > 8)
            return 2;
        if (strchr("dixXob", kind))
            stbsp_snprintf(text, sizeof text, format, atoi(argument));
        else if (strchr("feEgGa", kind))
            stbsp_snprintf(text, sizeof text, format, atof(argument));
        else if (kind == 's')
            stbsp_snprintf(text, sizeof text, format, argument);
        else
            return 2;
        printf("[%s]\n", text);
    }
    return !file;
}
