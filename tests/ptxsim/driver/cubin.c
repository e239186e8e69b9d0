// Finds the architecture, the embedded PTX and the register counts in a cubin, which is an ELF
// file.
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

// All zeros if there is none.
static Elf64_Shdr section_named(const char *image, const char *name) {
    Elf64_Ehdr header = file_header(image);
    const char *names = image + section_header(image, header.e_shstrndx).sh_offset;
    for (size_t i = 0; i < header.e_shnum; i++) {
        Elf64_Shdr section = section_header(image, i);
        if (strcmp(names + section.sh_name, name) == 0) return section;
    }
    return (Elf64_Shdr){0};
}

const char *sim_cubin_ptx(const void *image, size_t *size) {
    Elf64_Shdr section = section_named(image, ".nv_debug_ptx_txt");
    *size = section.sh_size;
    return *size ? (const char *)image + section.sh_offset : NULL;
}

static const char *symbol_name(const char *image, size_t index) {
    Elf64_Shdr symbols = section_named(image, ".symtab");
    Elf64_Sym symbol;
    memcpy(&symbol, image + symbols.sh_offset + index * sizeof symbol, sizeof symbol);
    return image + section_header(image, symbols.sh_link).sh_offset + symbol.st_name;
}

// .nv.info is a list of attributes, of which only the sized ones have more than a header.
size_t sim_cubin_register_counts(const void *image, sim_register_count **counts) {
    enum { SIZED = 4, REGISTER_COUNT = 0x2f };
    Elf64_Shdr section = section_named(image, ".nv.info");
    const char *at = (const char *)image + section.sh_offset, *end = at + section.sh_size;
    size_t count = 0;
    while (at < end) {
        struct {
            uint8_t format, attribute;
            uint16_t size;
        } header;
        memcpy(&header, at, sizeof header);
        at += sizeof header;
        if (header.format != SIZED) continue;
        if (header.attribute == REGISTER_COUNT) {
            uint32_t symbol_and_count[2];
            memcpy(symbol_and_count, at, sizeof symbol_and_count);
            const char *name = symbol_name(image, symbol_and_count[0]);
            *SIM_APPEND(*counts, count) =
                (sim_register_count){sim_duplicate(name, strlen(name) + 1), symbol_and_count[1]};
        }
        at += header.size;
    }
    return count;
}

// Version 8 of the ABI moved it to the second byte of the flags.
int sim_cubin_architecture(const void *image) {
    Elf64_Ehdr header = file_header(image);
    return (int)(header.e_flags >> (header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
}
