// The native package has to find memhint. `memhint install` writes the command here.
export default null;
