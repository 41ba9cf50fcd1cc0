//! Finds the code objects in a file, and puts their rewrites back.
