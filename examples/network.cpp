// ingot from C++: writes a model of one node, builds it and runs it.
#include <ingot/ingot.h>
#include <ingot/network.h>

#include <array>
#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

template <typename Handle> using owned = std::unique_ptr<Handle, void (*)(Handle *)>;

constexpr int64_t length = 3;

void check(ig_status status) {
    const std::unique_ptr<ig_error, void (*)(ig_status)> error(status, ig_status_free);
    if (error) throw std::runtime_error(ig_status_message(status));
}

owned<ig_engine> build_relu() {
    ig_network *network = nullptr;
    check(ig_network_create(21, &network));
    const owned<ig_network> owner(network, ig_network_free);
    const char *const inputs[] = {"x", nullptr}, *const outputs[] = {"y", nullptr};
    check(ig_network_add_input(network, "x", IG_FLOAT32, 1, &length, nullptr));
    check(ig_network_add_node(network, "Relu", nullptr, inputs, outputs));
    check(ig_network_add_output(network, "y"));

    const void *model = nullptr;
    size_t size = 0;
    check(ig_network_model(network, &model, &size));
    ig_engine *engine = nullptr;
    check(ig_engine_build_memory(model, size, nullptr, nullptr, &engine));
    return {engine, ig_engine_free};
}

std::array<float, length> run(const ig_engine *engine, const std::array<float, length> &x) {
    ig_context *context = nullptr;
    check(ig_context_create(engine, &context));
    const owned<ig_context> owner(context, ig_context_free);
    std::array<float, length> y{};
    check(ig_context_set_input(context, 0, IG_FLOAT32, 1, &length, x.data()));
    check(ig_context_set_output(context, 0, y.data(), sizeof y));
    check(ig_context_run(context));
    return y;
}

} // namespace

int main() try {
    const auto y = run(build_relu().get(), {-1, 2, 3.5});
    std::cout << "Relu gives " << y[0] << ' ' << y[1] << ' ' << y[2] << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
