mod encoded;
mod ownership;
mod patches;
mod properties;
mod world;
