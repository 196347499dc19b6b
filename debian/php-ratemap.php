mod debian/ratemap.ini
