// Finds the architecture and the embedded PTX in a cubin, which is an ELF file.
#include <elf.h>
#include <string.h>

#include "driver/driver.h"

bool sim_is_cubin(const void *image) {
    return strncmp(image, ELFMAG, SELFMAG) == 0;
}

// Images need not be aligned, so headers are copied out.
static Elf64_Ehdr file_header(const void *image) {
    Elf64_Ehdr header;
    memcpy(&header, image, sizeof header);
    return header;
}

static Elf64_Shdr section_header(const char *image, size_t index) {
    Elf64_Shdr section;
    memcpy(&section, image + file_header(image).e_shoff + index * sizeof section, sizeof section);
    return section;
}

const char *sim_cubin_ptx(const void *image, size_t *size) {
    const char *bytes = image;
    Elf64_Ehdr header = file_header(image);
    const char *names = bytes + section_header(image, header.e_shstrndx).sh_offset;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section = section_header(image, i);
        if (strcmp(names + section.sh_name, ".nv_debug_ptx_txt") != 0) continue;
        *size = section.sh_size;
        return bytes + section.sh_offset;
    }
    return NULL;
}

// Version 8 of the ABI moved it to the second byte of the flags.
int sim_cubin_architecture(const void *image) {
    Elf64_Ehdr header = file_header(image);
    return (int)(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
}
