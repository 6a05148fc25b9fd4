; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: A <= k0 or -1*if(k0 + 1 <= A, 1, 0)*if(A <= k0, 1, 0) = 0
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(declare-fun i1 () Int)
(assert (and (<= 0 i1) (< i1 (+ n1 n2))))
(define-fun t1 () Bool (<= n1 i1))
(assert (not (or t1 (= (* (- 1.0) (* (ite (<= (+ 1 i1) n1) 1.0 0.0) (ite t1 1.0 0.0))) 0.0))))
(check-sat)
