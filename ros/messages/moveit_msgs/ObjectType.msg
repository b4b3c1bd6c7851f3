# Of object_recognition_msgs.
# It is in this package to spare the build of another. The bytes on the wire are the same.
string key
string db
