mod header;
mod programs;
