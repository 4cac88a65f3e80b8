mod codecs;
mod excerpts;
mod scalars;
mod selectors;
mod table;
