mod codecs;
mod scalars;
mod selectors;
mod table;
