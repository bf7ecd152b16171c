"""The Streamlit dashboard. `app` is its entry point, and each `*_page` module has a `show_page` function."""
