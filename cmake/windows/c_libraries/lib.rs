extern crate curl_sys;
extern crate pcre2_sys;
extern crate utf8proc_sys;
