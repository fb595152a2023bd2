#![no_main]

tfrush_fuzz::target!(INDEX);
